"""OpenSpiel's games, their rules in words, its players, and regret."""
