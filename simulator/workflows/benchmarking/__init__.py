"""`mindmeet bench`: one vLLM replica beside a bare engine."""
