# An on-demand head with up to eight spot workers on AWS.
# NOT RUN: this file is checked against Ray's schema only. It needs boto3 and credentials on your machine.
cluster_name: higgs-tune
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: eu-central-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

auth_mode: token

metadata:
  data: ~/events.parquet

head_node_type: head
# Ubuntu's images come with an 8 GB disk. The packages, the data and what Ray spills from memory need more.
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: m6a.2xlarge
      ImageId: UBUNTU_26_04_IMAGE_OF_YOUR_REGION
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, VolumeType: gp3}
  spot:
    # A sweep asks for as many CPUs as the cluster has, so the workers are started from the outset.
    min_workers: 8
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c6a.4xlarge
      ImageId: UBUNTU_26_04_IMAGE_OF_YOUR_REGION
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, VolumeType: gp3}
      InstanceMarketOptions:
        MarketType: spot

file_mounts:
  ~/.higgs-tune/source/higgs_tune: ./higgs_tune
  ~/.higgs-tune/source/pyproject.toml: ./pyproject.toml
  ~/.higgs-tune/source/README.md: ./README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - cloud-init status --wait; sudo apt-get update -q && sudo apt-get install -qy python3.14-venv
  - test -x ~/.higgs-tune/venv/bin/pip || python3.14 -m venv ~/.higgs-tune/venv
  - ~/.higgs-tune/venv/bin/pip install --quiet ~/.higgs-tune/source boto3
  - grep -qs .higgs-tune/venv ~/.bashrc || echo 'export PATH=~/.higgs-tune/venv/bin:$PATH' >> ~/.bashrc
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_REPORT_URL=nowhere:
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
