# The flags that compose.yaml serves. Each value goes to everyone.
flagValues:
  new-checkout: true
  banner-text: Hello
