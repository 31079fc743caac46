# The causal 16 kHz model: `base`, with an LSTM in place of attention across time.
model:
  sample_rate: 16000
  speakers: 2
  width: 64
  blocks: 4
  causal: true
  encoder: {name: bands, window: 512, bands: [[24, 3], [4, 14], [4, 32]], hidden: 128}
  norm: {name: rms}
  intra: [{name: swiglu, hidden: 128}, {name: attention, heads: 2, bias: false}]
  inter: [{name: swiglu, hidden: 128}, {name: recurrent, hidden: 96, relu: false}]

data:
  seconds: 3.056  # 192 frames
  batch_size: 2

train:
  max_minutes: 120
  loss: snr
  si_snr_steps: 3000
  optimizer: {name: muon, lr: 2.5e-3, weight_decay: 0.05}
  schedule: {name: constant, warmup_steps: 100, cooldown: 0.4}
  average: 0.995
