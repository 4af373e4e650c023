"""Model-written support tickets, on subjects that are known."""

import numpy as np
import pandas as pd

WORDS = {
    "card": ["card", "stolen", "wallet", "freeze", "thief", "replacement"],
    "parcel": ["parcel", "courier", "delivery", "tracking", "doorstep", "late"],
    "password": ["password", "login", "reset", "locked", "username", "verification"],
}
FILLERS = ["please", "help", "today", "the", "my", "is", "and", "again", "thanks", "hello"]
SIZES = [50, 40, 30]


def tickets(seed=0):
    """Parcels take longer, and `channel` is unrelated to the subject."""
    rng = np.random.default_rng(seed)
    subjects = np.repeat(list(WORDS), SIZES)
    drawn = ([*rng.choice(WORDS[s], 4, replace=False), *rng.choice(FILLERS, 3)] for s in subjects)
    return pd.DataFrame(
        {
            "body": [" ".join(rng.permutation(words)) for words in drawn],
            "subject": subjects,
            "hours": rng.normal(5, 1, len(subjects)).round(2) + 20 * (subjects == "parcel"),
            "channel": rng.choice(["web", "mail", "app"], len(subjects)),
        }
    )


TRUTH = np.repeat([0, 1, 2], SIZES)

# Few of these share a word, so it takes a model to group them.
PARAPHRASES = [
    [
        "Will it rain tomorrow?",
        "What is the forecast for Friday?",
        "Is a storm coming tonight?",
        "How cold will the weekend be?",
        "Should I expect snow this evening?",
        "Is it sunny outside?",
        "How windy is it going to get?",
        "Tell me the temperature in Oslo",
        "Any fog in the morning?",
        "What's the weather like?",
    ],
    [
        "Someone stole my credit card",
        "I lost my debit card",
        "Freeze my bank account",
        "There is a fraudulent charge on my Visa",
        "A thief took money from my savings",
        "I do not recognise this payment",
        "My Mastercard has gone missing",
        "Block all transactions right away",
        "The cash machine kept my card",
        "Report an unauthorised withdrawal",
    ],
    [
        "How do I bake sourdough bread?",
        "A recipe for tomato soup",
        "How long should pasta boil?",
        "What goes into a good curry?",
        "Best way to roast a chicken",
        "Ingredients for pancakes",
        "Teach me to cook risotto",
        "What can replace butter in a cake?",
        "Steps for making lasagne",
        "How to season grilled fish",
    ],
]
