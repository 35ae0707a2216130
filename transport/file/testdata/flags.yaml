flagValues:
  banner: Welcome to the café
  batch-size: 50
flags:
  new-checkout:
    key: new-checkout
    version: 3
    on: true
    variations: [true, false]
    offVariation: 1
    fallthrough: {variation: 0}
segments:
  beta-testers:
    key: beta-testers
    version: 1
    included: [ada, grace]
