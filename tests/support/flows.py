"""A bank's help line of 30 steps, with loops, for the drawing of flows."""

_HELP_LINE = """
greet: verify=has an account; opening_hours=asks when we are open; new_customer=wants to open an account
opening_hours: anything_else=is answered
new_customer: eligibility=is over eighteen; goodbye=is under eighteen
eligibility: book_visit=lives in the country; handover=lives abroad
book_visit: book_visit=wants another day; anything_else=has a date
verify: verify=gives a wrong date of birth; menu=is verified; locked_out=has failed three times
locked_out: handover=
menu: cards=asks about a card; payments=asks about a payment; loans=asks about a loan; complaint=is unhappy
cards: lost_card=has lost it; card_limit=wants another limit; card_pin=forgot the PIN
lost_card: freeze_card=agrees to freeze it
freeze_card: replace_card=wants a new one; check_for_fraudulent_transactions=sees payments that they did not make
replace_card: anything_else=has confirmed the address
check_for_fraudulent_transactions: dispute=names a payment; replace_card=finds none
card_limit: anything_else=is within the policy
card_pin: anything_else=is told how
payments: transfer=wants to send money; dispute=does not know a payment
transfer: confirm_transfer=has given payee and amount
confirm_transfer: transfer=corrects a detail; receipt=says yes
receipt: anything_else=has the reference
dispute: handover=is over 500
loans: loan_quote=wants a quote; menu=meant something else
loan_quote: loan_apply=accepts; loan_quote=changes the term
loan_apply: anything_else=has applied
complaint: callback=wants a call back; handover=wants a person now
callback: anything_else=has a time
anything_else: menu=has another question; survey=is done
survey: goodbye=has answered or declined
handover: queue=nobody is free
queue:
goodbye:
"""


def help_line():
    steps = {}
    for line in _HELP_LINE.strip().splitlines():
        name, _, rest = line.partition(":")
        branches = dict(branch.strip().split("=") for branch in rest.split(";") if branch)
        steps[name] = {"instructions": f"Deal with {name}.", "branches": branches, "ends": not branches}
    return {"start": "greet", "steps": steps}
