"""`--deep`: one small computation on each GPU. This module runs as a script in a separate process."""

import marshal
import os
import sys
from functools import partial
from importlib import import_module
from typing import Any, Callable, List

Jobs = List[Callable[[], Any]]  # one for each GPU; each returns the sum of the product of two 2x2 matrices of ones
_EXPECTED_SUM = 8
# y = MatMul(x, x) on float tensors, in ONNX's protobuf encoding: IR version 7, the graph, and operator set 13.
_ONNX_MODEL = (
    b'\x08\x07:\x2c\n\x11\n\x01x\n\x01x\x12\x01y"\x06MatMul\x12\x01g'
    b"Z\t\n\x01x\x12\x04\n\x02\x08\x01b\t\n\x01y\x12\x04\n\x02\x08\x01B\x02\x10\r"
)


def _torch() -> Jobs:
    torch = import_module("torch")
    kind = "xpu" if sys.argv[3] == "intel" else "cuda"
    getattr(torch, kind).init()

    def compute(index: int) -> Any:
        ones = torch.ones(2, 2, device=f"{kind}:{index}")
        return (ones @ ones).sum()

    return [partial(compute, index) for index in range(getattr(torch, kind).device_count())]


def _tensorflow() -> Jobs:
    tf = import_module("tensorflow")
    tf.config.set_soft_device_placement(False)

    def compute(name: str) -> Any:
        with tf.device(name):
            return tf.reduce_sum(tf.ones((2, 2)) @ tf.ones((2, 2)))

    devices = tf.config.list_logical_devices("XPU" if sys.argv[3] == "intel" else "GPU")
    return [partial(compute, device.name) for device in devices]


def _jax() -> Jobs:
    jax, numpy = import_module("jax"), import_module("jax.numpy")

    def compute(device: Any) -> Any:
        ones = jax.device_put(numpy.ones((2, 2)), device)
        return (ones @ ones).sum()

    return [partial(compute, device) for device in jax.devices() if device.platform != "cpu"]


def _cupy() -> Jobs:
    cupy = import_module("cupy")

    def compute(index: int) -> Any:
        with cupy.cuda.Device(index):
            return (cupy.ones((2, 2)) @ cupy.ones((2, 2))).sum()

    return [partial(compute, index) for index in range(cupy.cuda.runtime.getDeviceCount())]


def _onnxruntime() -> Jobs:
    ort, numpy = import_module("onnxruntime"), import_module("numpy")
    getattr(ort, "preload_dlls", lambda: None)()
    provider = "CUDAExecutionProvider"

    def compute(index: int) -> Any:
        session = ort.InferenceSession(_ONNX_MODEL, providers=[(provider, {"device_id": index})])
        if provider not in session.get_providers():
            raise RuntimeError("the CUDA provider did not load, so the session runs on the CPU")
        session.disable_fallback()
        return session.run(None, {"x": numpy.ones((2, 2), "float32")})[0].sum()

    return [partial(compute, index) for index in range(int(sys.argv[4]))]  # onnxruntime cannot count GPUs


def _send(**message: object) -> None:
    os.write(int(sys.argv[1]), marshal.dumps(message))


def _attempt(gpu: "int | None", action: Callable[[], None]) -> None:
    try:
        action()
    except Exception as error:  # noqa: BLE001  # whatever the framework raises is the result
        _send(gpu=gpu, error=f"{type(error).__name__}: {error}".partition("\n")[0][:300])


def _run(gpu: int, job: Callable[[], Any]) -> None:
    answer = float(job())
    _send(gpu=gpu, error=None if answer == _EXPECTED_SUM else f"the GPU computed {answer} instead of {_EXPECTED_SUM}")


def _run_all() -> None:
    frameworks = {"torch": _torch, "tensorflow": _tensorflow, "jax": _jax, "onnxruntime": _onnxruntime}
    jobs = frameworks.get(sys.argv[2], _cupy)()
    if not jobs:
        _send(gpu=None, error="the framework found no GPU")
    for gpu, job in enumerate(jobs):
        _attempt(gpu, partial(_run, gpu, job))


if __name__ == "__main__":
    _attempt(None, _run_all)
    _send(done=True)
    os._exit(0)
