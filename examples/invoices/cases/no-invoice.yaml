about: A reminder names a number and an amount, and is not booked.
trigger: invoices
event:
  payload:
    text: |
      Please see the attached letter.
    attachments: [{ name: reminder.txt }]
files:
- name: reminder.txt
  text: |
    Example Supplies Ltd

    Payment reminder

    Our invoice INV-1990 for 310.00 EUR was due on 1 October 2026. Please pay it this week.
recorded:
- { tool: find_booked, result: "[]" }
- { tool: say, result: Reported. }
expect:
  steps:
  - { step: extract, item: reminder.txt, output: { invoices: [] } }
  no_other_changes: true
