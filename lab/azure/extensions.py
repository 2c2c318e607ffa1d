"""Cluster extensions. Of them, only Azure Container Storage v2 does anything."""

from .operations import Operation
from .state import Cloud
from .web import Json, Reply, Request, gateway_error

TYPE = "Microsoft.KubernetesConfiguration/extensions"
STORAGE = "microsoft.azurecontainerstoragev2"
KNOWN = (STORAGE, "microsoft.azurecontainerstorage", "microsoft.flux")
PATCHABLE = ("autoUpgradeMinorVersion", "releaseTrain", "version")
VERSION = "2.1.0"


def _find(cloud: Cloud, name: str) -> Json:
    if name not in cloud.extensions:
        raise gateway_error(404, "ResourceNotFound", f"Extension instance with name '{name}' not found.")
    return cloud.extensions[name]


def _require_idle(cloud: Cloud, name: str) -> None:
    cloud.require_running()
    if name in cloud.extensions and cloud.extensions[name]["properties"]["provisioningState"].endswith("ing"):
        raise gateway_error(409, "Conflict", f"Another operation is in progress on the extension '{name}'.")


def _begin(cloud: Cloud, name: str, properties: Json, state: str) -> Operation:
    def work(_: Operation) -> None:
        if properties["extensionType"].lower() == STORAGE:
            enabled = (
                properties["configurationSettings"].get("csiDriverConfigs.local-csi-driver.enabled", "").lower()
                == "true"
            )
            cloud.datacenter.set_container_storage(enabled and state != "Deleting")

    def conclude(operation: Operation) -> None:
        show(operation.status)
        if (state, operation.status) == ("Deleting", "Succeeded"):
            del cloud.extensions[name]

    def show(state: str) -> None:
        shown = {**properties, "provisioningState": state, "currentVersion": properties.get("version", VERSION)}
        shown.pop("configurationProtectedSettings", None)
        cloud.extensions[name] = {
            "id": f"{cloud.cluster_id}/providers/{TYPE}/{name}",
            "name": name,
            "type": TYPE,
            "properties": shown,
        }

    if not all(isinstance(value, str) for value in properties["configurationSettings"].values()):
        raise gateway_error(400, "InvalidRequestContent", "The values of configurationSettings must be strings.")
    if properties["autoUpgradeMinorVersion"] and "version" in properties:
        raise gateway_error(400, "BadRequest", "A version can be set only when autoUpgradeMinorVersion is false.")
    show(state)
    return cloud.operations.start("extension", work, conclude)


def get(cloud: Cloud, _: Request, name: str) -> Reply:
    return Reply(200, _find(cloud, name))


def get_all(cloud: Cloud, _: Request) -> Reply:
    return Reply(200, {"value": list(cloud.extensions.values()), "nextLink": None})


def put(cloud: Cloud, request: Request, name: str) -> Reply:
    _require_idle(cloud, name)
    properties = {
        "autoUpgradeMinorVersion": True,
        "releaseTrain": "Stable",
        "configurationSettings": {},
        **request.properties,
    }
    kind, exists = str(properties.get("extensionType")).lower(), name in cloud.extensions
    if kind not in KNOWN:
        raise gateway_error(
            400, "ExtensionTypeRegistrationGetFailed", f"Extension type '{kind}' is not registered in this region."
        )
    for other, extension in cloud.extensions.items():
        if (other == name) != (extension["properties"]["extensionType"].lower() == kind):
            raise gateway_error(
                400,
                "BadRequest",
                f"The extension '{other}' exists. A cluster has one of each type, and its type cannot change.",
            )
    operation = _begin(cloud, name, properties, "Updating" if exists else "Creating")
    return Reply(200 if exists else 201, cloud.extensions[name], operation.header)


def patch(cloud: Cloud, request: Request, name: str) -> Reply:
    old, sent = _find(cloud, name)["properties"], request.properties
    _require_idle(cloud, name)
    settings = old["configurationSettings"] | sent.get("configurationSettings", {})
    operation = _begin(
        cloud,
        name,
        {**old, **{key: sent[key] for key in PATCHABLE if key in sent}, "configurationSettings": settings},
        "Updating",
    )
    return Reply(202, cloud.extensions[name], operation.header)


def delete(cloud: Cloud, _: Request, name: str) -> Reply:
    if name not in cloud.extensions:
        return Reply(204)
    _require_idle(cloud, name)
    return Reply(202, headers=_begin(cloud, name, cloud.extensions[name]["properties"], "Deleting").headers)
