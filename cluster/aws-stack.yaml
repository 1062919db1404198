AWSTemplateFormatVersion: "2010-09-09"
Description: The security group and the two roles of a landrace cluster. See docs/cluster.md.

Parameters:
  Bucket:
    Type: String
    Description: An existing S3 bucket, for data and runs. The nodes can reach no other.
  SshFrom:
    Type: String
    Description: Your address, such as 203.0.113.7/32. At widest a /16.
    AllowedPattern: '^(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])$'

Resources:
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: landrace nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {"Fn::GetAtt": [Group, GroupId]}
      SourceSecurityGroupId: {"Fn::GetAtt": [Group, GroupId]}
      IpProtocol: "-1"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: landrace-worker
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: landrace-head
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
  OneBucket:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [{Ref: HeadRole}, {Ref: WorkerRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:ListBucketMultipartUploads", "s3:GetBucketLocation"]
            Resource: {"Fn::Sub": "arn:aws:s3:::${Bucket}"}
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: {"Fn::Sub": "arn:aws:s3:::${Bucket}/*"}
  Autoscale:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [{Ref: HeadRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: ["ec2:Describe*", "ec2:RunInstances"], Resource: "*"}
          - Effect: Allow
            Action: ["ec2:CreateTags"]
            Resource: "*"
            Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
          - Effect: Allow
            Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
            Resource: "*"
            Condition: {StringEquals: {"ec2:ResourceTag/ray-cluster-name": landrace}}
          - Effect: Allow
            Action: ["iam:PassRole"]
            Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
          - Effect: Allow
            Action: ["iam:CreateServiceLinkedRole"]
            Resource: "*"
            Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
          - Effect: Allow
            Action: ["ssm:GetParameters"]
            Resource: "arn:aws:ssm:*::parameter/aws/service/deeplearning/*"

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: landrace-head, Roles: [{Ref: HeadRole}]}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: landrace-worker, Roles: [{Ref: WorkerRole}]}

Outputs:
  SecurityGroup:
    Value: {"Fn::GetAtt": [Group, GroupId]}
