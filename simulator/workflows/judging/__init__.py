"""`mindmeet judge`: models and people code transcripts by a codebook."""
