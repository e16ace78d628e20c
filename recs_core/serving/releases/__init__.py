"""The versions that go into service, and what each must show first."""
