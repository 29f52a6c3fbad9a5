"""Neural correctors. Each imports torch only when it is called, so listing them stays fast."""
