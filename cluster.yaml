# A Ray cluster on your own SSH hosts. Fill in the words in capitals, then, from this folder:
#
#   ray up cluster.yaml
#   ray rsync-up cluster.yaml YOUR_FILE '~/events.parquet'
#   ray submit cluster.yaml sweeps/xgb_grid.py
#
# Every host needs rsync and the same release of python3.14, with venv. See docs/clusters.md.
cluster_name: higgs-tune

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]

auth:
  ssh_user: YOUR_USER
  # `ray up` copies this key to the head, which logs in to the workers with it. A key made for this is best.
  ssh_private_key: ~/.ssh/id_ed25519

auth_mode: token

metadata:
  # What a sweep reads when it has no --data. It has to be on the head only.
  data: ~/events.parquet

file_mounts:
  ~/.higgs-tune/source/higgs_tune: ./higgs_tune
  ~/.higgs-tune/source/pyproject.toml: ./pyproject.toml
  ~/.higgs-tune/source/README.md: ./README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - test -x ~/.higgs-tune/venv/bin/pip || python3.14 -m venv ~/.higgs-tune/venv
  - ~/.higgs-tune/venv/bin/pip install --quiet ~/.higgs-tune/source
  # `ray submit` runs a bare `python`, after reading ~/.bashrc.
  - grep -qs .higgs-tune/venv ~/.bashrc || echo 'export PATH=~/.higgs-tune/venv/bin:$PATH' >> ~/.bashrc

head_start_ray_commands:
  - ray stop
  # The newer autoscaler never starts a worker of this provider. Ray posts one usage report even with
  # statistics off, so the report gets an address that leads nowhere.
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=nowhere:
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
