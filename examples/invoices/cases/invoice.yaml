about: The attachment is booked, and the letter that mentions it is not.
trigger: invoices
event:
  payload:
    text: |
      Please find invoice INV-2041 for 1,284.50 EUR attached.
    attachments: [{ name: INV-2041.txt }]
files:
- name: INV-2041.txt
  text: |
    Example Supplies Ltd

    Invoice number: INV-2041
    Date: 3 November 2026

    Net: 1,079.41 EUR
    VAT: 205.09 EUR
    Total due: 1,284.50 EUR
recorded:
- { tool: find_booked, result: "[]" }
- { tool: say, result: Reported. }
expect:
  steps:
  - step: extract
    item: INV-2041.txt
    output: { invoices: [{ kind: invoice, date: "2026-11-03", total: { near: 1284.50, within: 0.005 } }] }
  calls:
  - tool: book
    arguments: { invoice: { number: INV-2041, currency: EUR, total: 1284.50 } }
    approval: false
  no_other_changes: true
