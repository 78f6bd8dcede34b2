# A head, and spot workers that scale from zero, on AWS. It has never been launched: see docs/cluster.md.
# Set the region and each FILL-IN; then, from the root of this checkout:
#     ray up cluster.yaml
cluster_name: featsift
auth_mode: token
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
      # Ubuntu 24.04, which fixes Python's version too. Ray's default image is too old for pyarrow. For the id:
      #     aws ssm get-parameter --name /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      ImageId: &image ami-FILL-IN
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
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      SubnetIds: *subnets
      SecurityGroupIds: *groups
      BlockDeviceMappings: *disk

file_mounts:
  ~/featsift: .
rsync_exclude: ["**/.git", "**/.venv", "**/featsift-runs"]
rsync_filter: [.gitignore]

cluster_synced_files: [~/versions.txt]  # from the head to each worker

setup_commands:
  - cloud-init status --wait || true  # it holds apt's locks at first boot
  - sudo apt-get update
  - sudo DEBIAN_FRONTEND=noninteractive apt-get install --yes libgomp1 make nfs-common python3.12-venv
  # An EFS file system for the data and the run folders, with a mount target in that subnet and group.
  - >-
    sudo mkdir -p /shared && (mountpoint -q /shared ||
    sudo mount -t nfs4 -o nfsvers=4.1,hard,noresvport fs-FILL-IN.efs.us-west-2.amazonaws.com:/ /shared)
  - sudo ln -sf ~/featsift/.venv/bin/ray ~/featsift/.venv/bin/featsift /usr/local/bin/
  - cd ~/featsift && make PYTHON=python3.12 .venv/bin/uv
head_setup_commands:
  - sudo chown ubuntu /shared
  - cd ~/featsift && .ci/uv pip install --python .venv/bin/python --editable ".[cluster]" ray==2.61.0 boto3
  - cd ~/featsift && .venv/bin/uv pip freeze --python .venv/bin/python --exclude-editable > ~/versions.txt
worker_setup_commands:  # the head's versions, however much later a worker starts
  - cd ~/featsift && .ci/uv pip install --python .venv/bin/python --editable ".[cluster]" --requirements ~/versions.txt

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
