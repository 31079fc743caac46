# A small relative of `base` that learns something in a minute, for trying a recipe out.
model:
  sample_rate: 16000
  width: 32
  blocks: 2
  encoder: {name: bands, hidden: 64}
  intra: [{name: swiglu, hidden: 48}, {name: attention, heads: 1, bias: false}]
  inter: [{name: swiglu, hidden: 48}, {name: attention, heads: 1, bias: false}]

data:
  seconds: 1.5
  batch_size: 2
  valid_mixtures: 20

train:
  max_steps: 600
  max_minutes: 1.5
  optimizer: {name: muon, lr: 4.0e-3}
  schedule: {name: constant, warmup_steps: 20, cooldown: 0.5}
  valid_every: 200
