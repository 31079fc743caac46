# The paper's DPTNet (Chen, Mao and Liu, Interspeech 2020), with its authors' schedule.
model:
  sample_rate: 8000
  speakers: 2
  width: 64
  blocks: 6
  encoder: {name: learned, filters: 256, kernel: 2, stride: 1, chunk: 250, chunk_hop: 125}
  norm: {name: layer, place: post}
  intra: [{name: attention, heads: 4}, {name: recurrent, hidden: 128}]
  inter: [{name: attention, heads: 4}, {name: recurrent, hidden: 128}]

data:
  seconds: 4.0
  batch_size: 1
  valid_mixtures: 32

train:
  max_steps: 2000000  # 100 epochs of wsj0-2mix
  loss: si_snr
  optimizer: {name: adamw, lr: 4.0e-4, betas: [0.9, 0.98], eps: 1.0e-9, weight_decay: 0}
  schedule: {name: dptnet, warmup_steps: 4000, epoch_steps: 20000}
  valid_every: 5000
  recompute: true  # to fit 16 GB; false is faster
