"""Whether an AWS account would let a cluster file start its workers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from landrace.util.errors import LandraceError

# By the first letter of an instance type, and whether it is spot.
QUOTAS = {
    ("g", True): ("L-3819A6DF", "All G and VT Spot Instance Requests"),
    ("g", False): ("L-DB2E81BA", "Running On-Demand G and VT instances"),
    ("p", True): ("L-7212CCBC", "All P Spot Instance Requests"),
    ("p", False): ("L-417A185B", "Running On-Demand P instances"),
}


def _client(service: str, config: dict[str, Any]) -> Any:
    import boto3
    from botocore.config import Config

    patience = Config(connect_timeout=10, retries={"total_max_attempts": 2})
    return boto3.Session().client(service, config["provider"]["region"], config=patience)


def identity(config: dict[str, Any]) -> str:
    return str(_client("sts", config).get_caller_identity()["Arn"])


def _worker_sizes(config: dict[str, Any]) -> Iterator[tuple[tuple[str, bool], list[int]]]:
    """For each quota, the vCPUs of each worker that may count against it, smallest first."""
    sizes, ec2 = defaultdict[tuple[str, bool], list[int]](list), _client("ec2", config)
    for name, kind in config["available_node_types"].items():
        node, most = kind["node_config"], kind.get("max_workers", config.get("max_workers", 2))
        spot = node.get("InstanceMarketOptions", {}).get("MarketType") == "spot"
        if name != config["head_node_type"] and (key := (node["InstanceType"][0], spot)) in QUOTAS:
            query = [{"Name": "instance-type", "Values": [node["InstanceType"]]}]
            for offered in ec2.describe_instance_types(Filters=query)["InstanceTypes"]:
                sizes[key] += [offered["VCpuInfo"]["DefaultVCpus"]] * most
    yield from (
        (key, sorted(own)[: config.get("max_workers")]) for key, own in sizes.items() if own
    )


def quota(config: dict[str, Any]) -> str:
    """How many GPU workers the quotas allow. It raises if they allow none."""
    allowed, short, region = 0, [], config["provider"]["region"]
    for key, sizes in _worker_sizes(config):
        code, title = QUOTAS[key]
        found = _client("service-quotas", config).get_service_quota(
            ServiceCode="ec2", QuotaCode=code
        )
        cpus = found["Quota"]["Value"]
        allowed += sum(sum(sizes[:count]) <= cpus for count in range(1, len(sizes) + 1))
        if cpus < sum(sizes):
            short.append(
                f'"{title}" is {cpus:g} vCPUs in {region}, and {len(sizes)} workers need '
                f"{sum(sizes)}. Ask for more, which may take a day or two:\n  aws service-quotas "
                f"request-service-quota-increase --region {region} --service-code ec2 "
                f"--quota-code {code} --desired-value {sum(sizes)}"
            )
    if short and not allowed:
        raise LandraceError("No GPU worker could start. " + "\n".join(short))
    return "\n".join([f"It allows {allowed} of the GPU workers.", *short])
