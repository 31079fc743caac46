# One to three speakers at once: learned queries each find a voice, and say whether it is there.
model:
  sample_rate: 16000
  speakers: 3
  width: 64
  blocks: 6
  encoder: {name: bands}
  positions: rotary
  norm: {name: rms}
  intra: [{name: swiglu, hidden: 128}, {name: attention, heads: 2, bias: false}]
  inter: [{name: swiglu, hidden: 128}, {name: attention, heads: 2, bias: false}]
  attractor: {layers: 1, heads: 2}

data:
  seconds: 2.032  # 128 frames
  batch_size: 3
  mixing: {lone: 0.1, fewer: 0.55}

train:
  max_minutes: 120
  loss: snr
  si_snr_steps: 3000
  presence: {weight: 5, smoothing: 0.1}
  optimizer: {name: muon, lr: 2.5e-3, weight_decay: 0.05}
  schedule: {name: constant, cooldown: 0.5}
