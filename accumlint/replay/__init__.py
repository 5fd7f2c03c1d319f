"""A bounded abstract interpreter that runs training loops on small numbers."""
