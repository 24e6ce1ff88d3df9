"""The OpenAI API: its wire types, the service behind them, and the HTTP server in front."""
