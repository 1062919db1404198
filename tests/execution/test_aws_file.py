"""The AWS files, under moto. They have not been run on AWS."""

import json

import boto3
import pytest
import yaml
from moto import mock_aws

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
