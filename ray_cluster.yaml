# A landrace cluster on AWS: a small head, and GPU spot workers that scale from zero and back.
# First deploy cluster/aws-stack.yaml, then fill in the two values marked FILL_IN. docs/cluster.md
# has every command. Run `ray up` from this checkout, which is what gets installed.
cluster_name: landrace
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: FILL_IN_REGION # where the stack is, such as us-east-1
  # A stopped node would go on billing for its disk.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # The head reads the data and runs the driver. It never trains.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      # Left to itself, Ray would open SSH to the world and give the head all of EC2 and S3.
      SecurityGroupIds: &groups [FILL_IN_SECURITY_GROUP] # the stack's output, sg-...
      IamInstanceProfile: {Name: landrace-head}
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disks
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      SecurityGroupIds: *groups
      IamInstanceProfile: {Name: landrace-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disks

file_mounts:
  ~/landrace: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - python3 -c 'import ensurepip' || (sudo apt-get -o DPkg::Lock::Timeout=600 update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv)
  - sh ~/landrace/cluster/install.sh
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
