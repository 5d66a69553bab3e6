# What selene should know beyond Lua 5.1.
base: lua51
globals:
  vim:
    any: true
  assert:
    args:
      - type: any
      - type: any
        required: false
  error:
    args:
      - type: any
      - type: number
        required: false
