# With data=FILE, these take the place of the default choices in train.yaml.
algo: offline
source: log
env: none
tuned: none
