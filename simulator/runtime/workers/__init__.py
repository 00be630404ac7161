"""The actors themselves: tables, agents, predictors and gateways."""
