# A CPU head and autoscaling multi-GPU workers on AWS. From the root of a clone:
#
#     uv run --extra cluster ray up cluster.yaml
#
# It is checked against Ray's schema. docs/machines.md says how to submit a study.
cluster_name: mindmeet
max_workers: 6
upscaling_speed: 2.0
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# The image is Amazon's "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) 20261006", with Python 3.12. An id
# holds in one region only. Check its name and owner, or find the newest for your region:
#   aws ec2 describe-images --region us-west-2 --owners amazon --image-ids ID --query 'Images[].Name'
#   aws ssm get-parameter --region REGION --name /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
available_node_types:
  head:
    # The orchestrator and the run folder live here, so it is never a spot instance.
    resources: {CPU: 16}
    node_config:
      InstanceType: m7i.4xlarge
      ImageId: &image ami-0fec8acfc603e6e16
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 500}
  four_l40s:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g6e.12xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 500}
  eight_a100:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 96, GPU: 8}
    node_config:
      InstanceType: p4d.24xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 500}
head_node_type: head

# Every node gets this clone, so all run the same code.
file_mounts:
  ~/mindmeet: .
rsync_exclude: ["**/.git", "**/.venv", "**/runs", "**/__pycache__", "**/.env"]

setup_commands:
  # Ubuntu refuses a plain `pip install` (PEP 668), so uv gets an environment of its own.
  - >-
    python3 -m venv ~/.uv ||
    { sudo apt-get -o DPkg::Lock::Timeout=600 update &&
    sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv && python3 -m venv --clear ~/.uv; }
  - ~/.uv/bin/pip install --quiet uv
  - >-
    grep -q mindmeet/.venv ~/.bashrc ||
    echo 'export PATH="$HOME/mindmeet/.venv/bin:$HOME/.uv/bin:$PATH"' >> ~/.bashrc
head_setup_commands:
  - cd ~/mindmeet && ~/.uv/bin/uv sync --python python3 --no-dev --extra cluster
worker_setup_commands:
  - cd ~/mindmeet && ~/.uv/bin/uv sync --python python3 --no-dev --extra cluster --extra vllm

# These machines hold nothing but this cluster, and `ray up` on a running one restarts it.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
