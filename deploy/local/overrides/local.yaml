# Overrides for the Compose file's relay, as in flagValues: {new-checkout: false}
{}
