# A head, and spot workers that scale from zero, on AWS. See docs/cluster.md.
# Fill in the region, the subnet and the security group; then, from the root of this checkout:
#     ray up cluster.yaml
cluster_name: featsift
max_workers: 16
upscaling_speed: 2.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true  # you reach the head through a VPN, or from a machine in the same network
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # its cores are the driver's
    node_config:
      InstanceType: m6i.2xlarge
      # A private subnet with a NAT gateway, and a group that admits itself, and SSH from your network.
      # If no group is named, Ray makes one that opens SSH to the whole internet.
      SubnetIds: &subnets [subnet-FILL-IN]
      SecurityGroupIds: &groups [sg-FILL-IN]
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256}
  spot:
    min_workers: 0
    max_workers: 16
    resources: {}
    node_config:
      InstanceType: c6i.8xlarge  # one type throughout: the last bits of a score may vary with the CPU
      InstanceMarketOptions: {MarketType: spot}
      SubnetIds: *subnets
      SecurityGroupIds: *groups
      BlockDeviceMappings: *disk

file_mounts:
  ~/featsift: .
rsync_exclude: ["**/.git", "**/.venv", "**/featsift-runs"]
rsync_filter: [.gitignore]

setup_commands:
  - python3 -m pip install --user uv
  - test -d ~/venv || python3 -m uv venv --python 3.12 ~/venv
  - python3 -m uv pip install --python ~/venv/bin/python --editable "$HOME/featsift[cluster]" boto3
  - mkdir -p ~/bin && ln -sf ~/venv/bin/ray ~/venv/bin/featsift ~/bin/  # a login shell has ~/bin on its PATH
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ~/venv/bin/ray stop
  - >-
    ulimit -n 65536; PATH=~/venv/bin:$PATH ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ~/venv/bin/ray stop
  - ulimit -n 65536; PATH=~/venv/bin:$PATH ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
