"""A real control plane: etcd, the API server, the scheduler and the controllers. Its nodes are only objects."""

import contextlib
import json
import secrets
import subprocess

import urllib3

from . import tools
from .sandbox import daemon, private_network, require_namespaces, scratch_directory, wait_until

SERVER = "https://127.0.0.1:6443"
NODES, PODS = "/api/v1/nodes", "/api/v1/namespaces/default/pods"
DRA = "/apis/resource.k8s.io/v1"


class ApiError(Exception):
    pass


class Cluster:
    def __init__(self, directory, programs):
        self.directory, self.programs = directory, programs
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "limited")}
        self.kubeconfig = self.write_kubeconfig(directory / "kubeconfig")
        # Connections are reused, because a TLS handshake costs more than most requests.
        self._connections = urllib3.PoolManager(ca_certs=str(directory / "tls.crt"), timeout=60, retries=False)

    def write_kubeconfig(self, path, user="admin"):
        cluster = {"server": SERVER, "certificate-authority": str(self.directory / "tls.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": "default"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        response = self._connections.request(method, SERVER + path, body=data, headers=headers)
        if response.status >= 400:
            raise ApiError(response.data.decode())
        return json.loads(response.data)

    def kubectl(self, *arguments, text=None):
        command = [
            self.programs / "kubectl",
            "--kubeconfig",
            self.kubeconfig,
            "--cache-dir",
            self.directory / "cache",
            *arguments,
        ]
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=180)
        if done.returncode:
            raise ApiError(done.stderr)
        return done.stdout

    def create(self, text, *flags):
        """Strictly, so that a misplaced key is an error."""
        return self.kubectl(
            "create", "--validate=strict", *flags, "-f", "-", text=text if isinstance(text, str) else json.dumps(text)
        )

    def add_node(self, name, resources=None, labels=None, taints=(), **spec):
        offered = {
            "cpu": "1000",
            "memory": "4000Gi",
            "pods": "1000",
            "ephemeral-storage": "4000Gi",
            **(resources or {}),
        }
        offered = {key: str(value) for key, value in offered.items()}
        status = {"capacity": offered, "allocatable": offered, "conditions": [{"type": "Ready", "status": "True"}]}
        node = {
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
            "spec": spec,
            "status": status,
        }
        self.request("POST", NODES, node)
        self.request("PATCH", f"{NODES}/{name}", {"spec": {"taints": list(taints)}})  # admission added "not ready"

    def add_runtime_class(self, name, **fields):
        self.request(
            "POST", "/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": name}, "handler": name, **fields}
        )

    def add_kind(self, group, version, kind, scope="Namespaced"):
        """A custom resource that takes any fields, and that no controller serves."""
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": scope, "names": {"plural": plural, "kind": kind}, "versions": versions},
        }
        self.kubectl("apply", "--filename=-", text=json.dumps(definition))
        wait_until(lambda: plural in self.kubectl("api-resources", f"--api-group={group}"), f"{kind} to be served")

    def add_pod(self, name, template):
        pod = {"metadata": {**(template.get("metadata") or {}), "name": name}, "spec": template["spec"]}
        return self.request("POST", f"{PODS}?fieldValidation=Strict", pod)

    def verdict(self, name):
        """The node that the scheduler binds a pod to, or None once it has given up."""

        def decided():
            pod = self.request("GET", f"{PODS}/{name}")
            return pod if pod["spec"].get("nodeName") or pod["status"].get("conditions") else None

        return wait_until(decided, f"the scheduler to judge {name}")["spec"].get("nodeName")

    def wait_for_scheduler(self):
        """Until it has heard of all changes to nodes and pods. It hears of each kind in order."""
        name = f"marker-{secrets.token_hex(4)}"
        self.add_node(name, taints=[{"key": "marker", "effect": "NoSchedule"}])
        self.request("PATCH", f"{NODES}/{name}", {"metadata": {"labels": {"marker": "set"}}})
        selector = {"kubernetes.io/hostname": name, "marker": "set"}
        spec = {"nodeSelector": selector, "tolerations": [{"key": "marker", "operator": "Exists"}]}
        self.add_pod(name, {"spec": {**spec, "containers": [{"name": "c", "image": "i"}]}})
        wait_until(lambda: self.request("GET", f"{PODS}/{name}")["spec"].get("nodeName"), "the marker pod")
        self.request("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")
        self.request("DELETE", f"{NODES}/{name}")

    def delete_pods(self):
        self.request("DELETE", f"{PODS}?gracePeriodSeconds=0")

    def reset(self):
        for path in (
            "/apis/batch/v1/namespaces/default/jobs",
            "/apis/apps/v1/namespaces/default/deployments",
            "/apis/apps/v1/namespaces/default/replicasets",
            *(
                f"{DRA}/{kind}"
                for kind in ("resourceslices", "deviceclasses", "namespaces/default/resourceclaimtemplates")
            ),
            "/api/v1/namespaces/default/resourcequotas",
            "/api/v1/namespaces/default/events",
            "/apis/node.k8s.io/v1/runtimeclasses",
            NODES,
        ):
            self.request("DELETE", f"{path}?propagationPolicy=Background")
        self.delete_pods()

    def answers(self, path):
        with contextlib.suppress(urllib3.exceptions.HTTPError, ApiError):
            return self.request("GET", path)
        return None


@contextlib.contextmanager
def control_plane():
    require_namespaces("net")
    programs, busybox = tools.kubernetes(), tools.busybox()
    with contextlib.ExitStack() as stack:
        stack.enter_context(private_network([busybox, "ip"]))
        directory = stack.enter_context(scratch_directory())
        cluster = Cluster(directory, programs)
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        tools.run(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-keyout",
            "tls.key",
            "-out",
            "tls.crt",
            *subject,
            cwd=directory,
            capture_output=True,
        )
        (directory / "tokens.csv").write_text(
            "{admin},admin,admin,system:masters\n{limited},limited,limited\n".format(**cluster.tokens)
        )

        def start(program, **flags):
            arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            stack.enter_context(daemon(directory / f"{program}.log", programs / program, *arguments, cwd=directory))

        start("etcd", data_dir="etcd", unsafe_no_fsync="true")
        start(
            "kube-apiserver",
            etcd_servers="http://127.0.0.1:2379",
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            tls_cert_file="tls.crt",
            tls_private_key_file="tls.key",
            token_auth_file="tokens.csv",
            authorization_mode="RBAC",
            service_cluster_ip_range="192.0.2.0/24",
            service_account_issuer=SERVER,
            service_account_key_file="tls.crt",
            service_account_signing_key_file="tls.key",
            kubelet_preferred_address_types="InternalIP",
        )
        wait_until(lambda: cluster.answers("/api/v1/namespaces/default"), "the API server")
        client = {"kubeconfig": "kubeconfig", "leader_elect": "false", "secure_port": 0, "kube_api_qps": 500}
        start("kube-scheduler", **client)
        # Without the node controller, nodes that have no kubelet stay ready.
        start(
            "kube-controller-manager",
            controllers="*,-node-lifecycle-controller",
            service_account_private_key_file="tls.key",
            root_ca_file="tls.crt",
            flex_volume_plugin_dir=directory / "flex",
            **client,
        )
        wait_until(lambda: cluster.answers("/api/v1/namespaces/default/serviceaccounts/default"), "the controllers")
        yield cluster
