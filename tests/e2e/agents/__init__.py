"""The real agents, from npm, with decoy logins and a stand-in for their model."""
