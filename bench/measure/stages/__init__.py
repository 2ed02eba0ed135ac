"""The stages of a measurement: functions of a `Trial` that return typed results."""
