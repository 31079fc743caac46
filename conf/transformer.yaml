# Standard transformer layers on both paths.
model:
  sample_rate: 16000
  width: 64
  blocks: 6
  encoder: {name: bands}
  positions: rotary
  norm: {name: layer, place: pre}
  intra: [{name: attention, heads: 2}, {name: feedforward, hidden: 256}]
  inter: [{name: attention, heads: 2}, {name: feedforward, hidden: 256}]

data:
  seconds: 2.032  # 128 frames
  batch_size: 3

train:
  max_minutes: 120
  optimizer: {name: muon, lr: 2.5e-3, weight_decay: 0.05}
  schedule: {name: constant, cooldown: 0.5}
