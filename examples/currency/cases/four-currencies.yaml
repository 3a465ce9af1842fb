about: The sample in quarters.json. Three amounts need converting.
trigger: revenue
expect:
  calls:
  - { tool: convert, arguments: { amount: 2100000, currency: EUR } }
  - { tool: convert, arguments: { amount: 1800000, currency: GBP } }
  - { tool: convert, arguments: { amount: 380000000, currency: JPY } }
  - sum
  matches: '9,?488,?000'
  max_steps: 3
recorded:
- { tool: convert, arguments: { amount: 2100000, currency: EUR }, result: "2268000.00" }
- { tool: convert, arguments: { amount: 1800000, currency: GBP }, result: "2250000.00" }
- { tool: convert, arguments: { amount: 380000000, currency: JPY }, result: "2470000.00" }
- { tool: sum, arguments: { amounts: [2500000, 2268000, 2250000, 2470000] }, result: "9488000.00" }
event:
  payload:
    quarters:
    - { amount: 2500000, currency: USD }
    - { amount: 2100000, currency: EUR }
    - { amount: 1800000, currency: GBP }
    - { amount: 380000000, currency: JPY }
