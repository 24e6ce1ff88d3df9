"""What Reame stores: KV blocks, answers, sessions and the formats of each."""
