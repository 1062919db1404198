# A landrace cluster on your own Linux machines. Each needs SSH, rsync and Python 3.11 or later,
# of one version. Fill in the values marked FILL_IN, then run from the top of this checkout:
#   RAY_UP_enable_autoscaler_v2=0 ray up cluster/lab.yaml
# Ray listens on these machines' network with a token but no encryption, so keep it a private one.
cluster_name: landrace-lab
auth_mode: token

provider:
  type: local
  head_ip: FILL_IN_HEAD_ADDRESS
  worker_ips: [FILL_IN_WORKER_ADDRESSES]

auth:
  ssh_user: FILL_IN_USER
  ssh_private_key: FILL_IN_KEY_FILE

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
  - sh ~/landrace/cluster/install.sh

# Each node goes by the address that SSH reached it on. The head trains only on a GPU of its own;
# remove --num-cpus=0 to let it train on its CPUs in a cluster without GPUs.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --num-cpus=0 --node-ip-address=$(echo $SSH_CONNECTION | cut -d" " -f3) --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d" " -f3) --disable-usage-stats
