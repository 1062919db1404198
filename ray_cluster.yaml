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
      InstanceType: m6id.xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      # Left to itself, Ray would open SSH to the world and give the head all of EC2 and S3.
      SecurityGroupIds: &groups [FILL_IN_SECURITY_GROUP] # the stack's output, sg-...
      IamInstanceProfile: {Name: landrace-head}
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disks
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  # Spot machines of one kind often run out, and the autoscaler then tries another.
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config: &worker
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      SecurityGroupIds: *groups
      IamInstanceProfile: {Name: landrace-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disks
  gpu-g6:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config: {<<: *worker, InstanceType: g6.xlarge}
  gpu-g5-large:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config: {<<: *worker, InstanceType: g5.2xlarge}
  # On demand costs two or three times as much, and is never taken away. Raise max_workers to allow
  # it, and set that of the kinds above to 0 to use nothing else.
  gpu-on-demand:
    min_workers: 0
    max_workers: 0
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      SecurityGroupIds: *groups
      IamInstanceProfile: {Name: landrace-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disks

# Only what is installed, since `ray up` hashes every file below a mount.
file_mounts:
  ~/landrace/landrace: landrace
  ~/landrace/pyproject.toml: pyproject.toml
  ~/landrace/constraints.txt: constraints.txt
  ~/landrace/README.md: README.md
  ~/landrace/LICENSE: LICENSE
  ~/landrace/cluster/install.sh: cluster/install.sh
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - python3 -c 'import ensurepip' || (sudo apt-get -o DPkg::Lock::Timeout=600 update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv)
  - sh ~/landrace/cluster/install.sh
head_setup_commands: []

# The cache goes on the machine's own NVMe disk, which is several times as fast as its volume.
head_start_ray_commands:
  - ray stop
  - '[ -w /opt/dlami/nvme ] && export LANDRACE_CACHE=/opt/dlami/nvme; ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml'
worker_start_ray_commands:
  - ray stop
  - '[ -w /opt/dlami/nvme ] && export LANDRACE_CACHE=/opt/dlami/nvme; ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats'
