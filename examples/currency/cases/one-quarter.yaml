about: The book rate must be used, and not one that the model remembers.
trigger: revenue
expect:
  calls:
  - { tool: convert, arguments: { amount: 730, currency: GBP } }
  contains: ["912.5"]
recorded:
- { tool: convert, arguments: { amount: 730, currency: GBP }, result: "912.50" }
- { tool: sum, arguments: { amounts: [912.5] }, result: "912.50" }
event:
  payload:
    quarters:
    - { amount: 730, currency: GBP }
