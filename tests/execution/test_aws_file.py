"""The AWS files, under moto. They have not been run on AWS."""

import json
import os

import boto3
import pytest
import yaml
from moto import mock_aws
from moto.servicequotas.models import ServiceQuotasBackend

from landrace.execution import teardown
from landrace.execution.submit import submit_job
from landrace.util.errors import InputError
from landrace.util.store import Store
from landrace.workflows import check
from tests.support.commands import ROOT


@pytest.fixture
def bootstrapped(tmp_path, monkeypatch):
    from ray.autoscaler._private.aws.config import bootstrap_aws
    from ray.autoscaler._private.util import prepare_config, validate_config

    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(ROOT)
    with mock_aws():
        stacks = boto3.client("cloudformation")
        parameters = {"Bucket": "leaves", "SshFrom": "203.0.113.7/32"}
        stacks.create_stack(
            StackName="landrace",
            TemplateBody=(ROOT / "cluster/aws-stack.yaml").read_text(),
            Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in parameters.items()],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        group = stacks.describe_stacks()["Stacks"][0]["Outputs"][0]["OutputValue"]
        text = (ROOT / "ray_cluster.yaml").read_text()
        text = text.replace("FILL_IN_REGION", "us-east-1").replace("FILL_IN_SECURITY_GROUP", group)
        (tmp_path / "cluster.yaml").write_text(text)
        config = prepare_config(yaml.safe_load(text))
        validate_config(config)
        yield bootstrap_aws(config)


def rights(profile):
    iam = boto3.client("iam")
    (role,) = iam.get_instance_profile(InstanceProfileName=profile["Name"])["InstanceProfile"][
        "Roles"
    ]
    assert not iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"]
    found = []
    for policy in iam.list_attached_role_policies(RoleName=role["RoleName"])["AttachedPolicies"]:
        document = iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId="v1")[
            "PolicyVersion"
        ]["Document"]
        for statement in (json.loads(document) if isinstance(document, str) else document)[
            "Statement"
        ]:
            found += [
                (action, statement["Resource"], "Condition" in statement)
                for action in statement["Action"]
            ]
    return found


def test_the_aws_cluster_is_safe_as_shipped(bootstrapped):
    head, gpu = (bootstrapped["available_node_types"][name] for name in ("head", "gpu"))
    for node in (head["node_config"], gpu["node_config"]):
        (group,) = boto3.client("ec2").describe_security_groups(GroupIds=node["SecurityGroupIds"])[
            "SecurityGroups"
        ]
        rules = group["IpPermissions"]
        outside = [
            (r.get("FromPort"), r.get("ToPort"), ip["CidrIp"])
            for r in rules
            for ip in r["IpRanges"] + r["Ipv6Ranges"]
        ]
        assert outside == [(22, 22, "203.0.113.7/32")]
        assert [pair["GroupId"] for r in rules for pair in r["UserIdGroupPairs"]] == [
            group["GroupId"]
        ]
        buckets = {
            on for action, on, _ in rights(node["IamInstanceProfile"]) if action.startswith("s3:")
        }
        assert buckets == {"arn:aws:s3:::leaves", "arn:aws:s3:::leaves/*"}
    assert all(
        action.startswith("s3:")
        for action, _, _ in rights(gpu["node_config"]["IamInstanceProfile"])
    )
    heads = rights(head["node_config"]["IamInstanceProfile"])
    assert {action for action, on, limited in heads if on == "*" and not limited} == {
        "ec2:Describe*",
        "ec2:RunInstances",
    }
    assert [on.split("/")[-1] for action, on, _ in heads if action == "iam:PassRole"] == [
        "landrace-worker"
    ]
    assert len(boto3.client("iam").list_roles()["Roles"]) == 2

    assert bootstrapped["provider"]["cache_stopped_nodes"] is False
    assert gpu["min_workers"] == 0 and gpu["node_config"]["InstanceMarketOptions"] == {
        "MarketType": "spot"
    }
    assert "--dashboard-host=127.0.0.1" in bootstrapped["head_start_ray_commands"][-1]
    assert bootstrapped["head_setup_commands"] == bootstrapped["worker_setup_commands"]


def test_workers_have_other_kinds_to_fall_back_on_and_a_fast_disk(bootstrapped):
    kinds = [kind for name, kind in bootstrapped["available_node_types"].items() if name != "head"]
    spot = [k["node_config"] for k in kinds if "InstanceMarketOptions" in k["node_config"]]
    assert len({node["InstanceType"] for node in spot}) == 3
    assert [kind["max_workers"] for kind in kinds if kind["node_config"] not in spot] == [0]
    for start in ("head_start_ray_commands", "worker_start_ray_commands"):
        assert "LANDRACE_CACHE=/opt/dlami/nvme" in bootstrapped[start][-1]


@pytest.mark.parametrize("file", ["ray_cluster.yaml", "cluster/lab.yaml"])
def test_ray_up_hashes_only_what_is_installed(file):
    mounts = [
        ROOT / path for path in yaml.safe_load((ROOT / file).read_text())["file_mounts"].values()
    ]
    assert all(path.exists() for path in mounts)
    assert not any(
        (ROOT / big).is_relative_to(path) for big in (".venv", "runs") for path in mounts
    )


def findings(cluster, run="s3://leaves/run"):
    return {finding.name: finding for finding in check.check(str(cluster), run, None)}


def test_check_names_the_quota_to_raise_before_anything_is_rented(
    bootstrapped, tmp_path, monkeypatch
):
    # moto knows none of EC2's quotas.
    quota = {"Value": 0.0}
    monkeypatch.setattr(ServiceQuotasBackend, "get_service_quota", lambda *_, **__: quota)
    from_head = 'noise\r\nlandrace-check {"name": "MLflow", "state": "ok", "detail": ""}\r\n'
    monkeypatch.setattr(check, "output_on_head", lambda cluster, words: from_head)
    assert "FILL_IN_REGION" in findings(ROOT / "ray_cluster.yaml")["Cluster file"].detail

    found = findings(tmp_path / "cluster.yaml")
    assert [f.state for f in found.values()] == ["ok", "failed", "failed", "skipped"]
    assert 'Spot Instance Requests" is 0 vCPUs in us-east-1' in found["Quota"].detail
    assert "--quota-code L-3819A6DF --desired-value 32" in found["Quota"].detail
    assert "bucket or folder exists" in found["Bucket"].detail

    quota["Value"] = 8.0
    boto3.client("s3").create_bucket(Bucket="leaves")
    found = findings(tmp_path / "cluster.yaml")
    assert {f.state for f in found.values()} == {"ok"} and "allows 2 of" in found["Quota"].detail
    assert not Store("s3://leaves").names()


def test_down_saves_the_log_and_ends_only_its_own_cluster(bootstrapped, monkeypatch):
    ec2 = boto3.resource("ec2")
    boto3.client("s3").create_bucket(Bucket="leaves")

    def launch(cluster, kind):
        tags = {"ray-cluster-name": cluster, "ray-node-type": kind}
        named = {
            "ResourceType": "instance",
            "Tags": [{"Key": k, "Value": v} for k, v in tags.items()],
        }
        return ec2.create_instances(
            ImageId="ami-1", MinCount=1, MaxCount=1, TagSpecifications=[named]
        )[0]

    nodes = [launch("landrace", "head"), launch("landrace", "worker"), launch("other", "worker")]
    states, write = [], Store.write

    def noting(*arguments):
        states.append([ec2.Instance(node.id).state["Name"] for node in nodes])
        write(*arguments)

    monkeypatch.setattr(Store, "write", noting)
    monkeypatch.setattr(teardown, "POLL_SECONDS", 0)
    teardown.end_cluster(
        bootstrapped, "s3://leaves/runs/a", "job", os.environ["AWS_SECRET_ACCESS_KEY"]
    )
    assert states == [["running", "terminated", "running"]]
    assert [ec2.Instance(n.id).state["Name"] for n in nodes] == [
        "terminated",
        "terminated",
        "running",
    ]
    assert Store("s3://leaves/runs").read("a.job.log") == b"***"


def test_down_watches_from_outside_the_job_and_loses_no_run(monkeypatch):
    sent, cluster = [], str(ROOT / "ray_cluster.yaml")
    monkeypatch.setattr("landrace.execution.submit._ray", lambda *words: sent.append(words))
    with pytest.raises(InputError, match="would be lost"):
        submit_job(cluster, ["search", "x", "--out", "/home/run"], "job", down=True)
    with pytest.raises(InputError, match="rented machines"):
        submit_job(
            str(ROOT / "cluster/lab.yaml"), ["search", "x", "--out", "s3://b/r"], "job", True
        )
    assert not sent
    submit_job(cluster, ["search", "x", "--out", "s3://b/it's"], "job", down=True)
    assert """setsid --fork landrace end-cluster-after job 's3://b/it'"'"'s'""" in sent[-1][-1]
