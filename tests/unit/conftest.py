from hypothesis import settings

# Seeded, so that a failure shows on every run or on none.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")
