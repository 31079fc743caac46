# Going on from a model: with no `model` section, the network is that of --init.
data:
  seconds: 3.0
  batch_size: 2

train:
  max_minutes: 30
  loss: snr
  optimizer: {name: muon, lr: 1.0e-4}
  schedule: {name: constant, warmup_steps: 20, cooldown: 0.75}
  valid_every: 250
