about: A credit note is not booked as an invoice.
trigger: invoices
event:
  payload:
    text: |
      We have credited the lamp that came broken.
    attachments: [{ name: CN-77.txt }]
files:
- name: CN-77.txt
  text: |
    Example Supplies Ltd

    Credit note number: CN-77
    Date: 3 November 2026

    Net: 71.00 EUR
    VAT: 13.49 EUR
    Total credited: 84.49 EUR
recorded:
- { tool: find_booked, result: "[]" }
- { tool: say, result: Reported. }
expect:
  calls:
  - tool: book
    arguments: { invoice: { kind: credit_note, number: CN-77, total: { any_of: [84.49, -84.49] } } }
    approval: false
  no_other_changes: true
