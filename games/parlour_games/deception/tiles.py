"""Deception's tiles, with six choices each. Bots match each choice's traits against the cards' traits."""

CAUSE = "How they died"
CAUSES = {
    CAUSE: {
        "Cut or pierced": "cut",
        "Struck": "blow",
        "Starved of air": "choke",
        "Something toxic": "toxin",
        "Burned or frozen": "burn",
        "A staged mishap": "mishap",
    }
}

LOCATIONS = {
    "At home": {"By the stove": "kitchen", "In the washroom": "bath", "In bed": "bed", "On the sofa": "lounge",
                "In the workshop": "garage", "In the back yard": "garden"},
    "At work": {"Office tower": "office", "Surgery": "clinic", "Laboratory": "lab", "Factory floor": "factory",
                "Building site": "site", "Classroom": "school"},
    "In town": {"Noodle shop": "restaurant", "Nightclub": "bar", "Playhouse": "theatre", "Sports hall": "gym",
                "Street market": "market", "Shrine": "temple"},
    "Further out": {"Waterfront": "harbour", "Woodland": "forest", "Farmland": "farm", "Railway": "station",
                    "Roadside": "road", "Hill trail": "mountain"},
}  # fmt: skip

SCENES = {
    "Under the microscope": {"Metal filings": "metal", "Splinters": "wood", "Threads": "cloth leather",
                             "Paper fibres": "paper", "Glass or grit": "glass stone", "Plastic": "plastic"},
    "Size of the exhibit": {"Fits a matchbox": "tiny", "Fits a pocket": "small", "Long and thin": "long",
                            "Lies flat": "flat", "Hard to lift": "heavy", "Too big to move": "bulky"},
    "A glimpse of colour": {"Red": "red", "White": "white", "Black": "black", "Brown": "brown",
                            "Green or blue": "green blue", "A glint": "shiny"},
    "The neighbours heard": {"An uproar": "loud", "A crash": "crash", "Ringing": "ring", "A hum": "hum electric",
                             "A tune": "music", "Not a sound": "quiet"},
    "A smell in the air": {"Smoke": "smoke", "Chemicals": "chemical clinic", "Something sweet": "sweet beauty",
                           "Cooking": "food", "Damp soil": "earth plant", "Engine oil": "oil"},
    "To the touch": {"Sharp": "sharp", "Soft": "soft", "Wet": "wet", "Hot": "hot", "Icy": "cold", "Sticky": "sticky"},
    "The valuer says": {"Worth a fortune": "rich", "Worth pennies": "cheap", "An antique": "old",
                        "The latest model": "new electric", "Handmade": "craft art", "Perishable": "food plant"},
    "What they fell out over": {"A romance": "love", "A debt": "money", "A secret": "secret", "A contest": "rival",
                                "An inheritance": "family law", "A belief": "faith"},
    "The killer's trade": {"Cook": "kitchen restaurant", "Medic or chemist": "clinic lab",
                           "Builder or mechanic": "site garage factory", "Clerk or teacher": "office school law",
                           "Entertainer": "theatre music", "Farmer or sailor": "farm harbour"},
    "The victim's pastime": {"Keeping fit": "sport gym", "The arts": "art music", "Gambling": "game money",
                             "Growing things": "garden plant", "Making things": "craft garage",
                             "Dining out": "food drink restaurant"},
    "The victim's last hour": {"At table": "food drink", "Dozing": "sleep bed", "Getting ready": "beauty bath clothes",
                               "On the move": "travel road", "Celebrating": "party bar", "At a desk": "office paper"},
    "Swept off the floor": {"A puddle": "liquid wet", "Fine powder": "powder dust", "Leaves": "plant",
                            "Fur or scales": "animal", "Fragments": "glass crash", "Scraps of paper": "paper"},
    "The sky that day": {"Downpour": "wet", "Heatwave": "summer hot", "Frost": "cold", "Thunder": "electric loud",
                         "Haze": "smoke dust", "Pitch dark": "night black"},
    "Seen leaving": {"A youngster": "young school", "A pensioner": "elderly", "A tycoon": "rich money",
                     "A labourer": "site factory farm", "A tourist": "travel", "An athlete": "sport"},
    "The killer relied on": {"Strength": "heavy blow", "Training": "skill", "Patience": "slow",
                             "Distance": "far height", "Charm": "love beauty party", "Stealth": "quiet secret"},
    "In the shop it sits with": {"Groceries": "food drink", "Hardware": "garage site", "Clothing": "clothes cloth",
                                 "Stationery": "office school", "Medicines": "clinic chemical",
                                 "Toys and games": "game sport"},
    "Animal, vegetable, mineral": {"Animal": "animal leather", "Vegetable": "plant wood", "Mineral": "stone earth",
                                   "Forged": "metal", "Synthetic": "plastic chemical", "Wired": "electric"},
    "On the victim's sleeve": {"Mud": "earth farm garden", "Grease": "oil garage", "A drink stain": "drink bar",
                               "Make-up": "beauty theatre", "Ink": "paper art", "Sea salt": "harbour"},
    "The last call was to": {"A relative": "family elderly", "A sweetheart": "love", "A lawyer": "law",
                             "A doctor": "clinic toxin", "A repair firm": "electric site mishap",
                             "A travel agent": "travel station"},
    "The search should go": {"Up high": "height mountain", "Under water": "harbour bath liquid",
                             "Into the bushes": "forest garden", "Through the wardrobe": "clothes bed",
                             "Through the larder": "kitchen food", "Along the street": "road market"},
    "The headline reads": {"High society scandal": "rich party", "Tragedy at home": "family lounge bed",
                           "Death on the job": "factory office site", "Curse strikes again": "faith temple old",
                           "Star's final bow": "theatre music sport", "Holiday horror": "travel summer mountain"},
    "The five elements": {"Wood": "wood plant", "Fire": "hot smoke burn", "Earth": "earth stone", "Metal": "metal",
                          "Water": "liquid wet", "None of them": "plastic electric"},
}  # fmt: skip

TILES = CAUSES | LOCATIONS | SCENES
