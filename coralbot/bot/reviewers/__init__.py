"""Who is named. `search` fetches; `candidates`, `exclusions` and `choosing` are pure."""
