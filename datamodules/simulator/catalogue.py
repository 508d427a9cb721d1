"""Plain names for simulated apps."""

_BY_CATEGORY = {
    "Communication": ["Messages", "Chat", "Mail", "Phone", "Contacts", "Video Call"],
    "Social": ["Feed", "Stories", "Forum", "Microblog", "Groups", "Events"],
    "Reading": ["Browser", "Search", "News", "Books", "Encyclopedia", "Comics"],
    "Media": ["Video", "Music", "Camera", "Photos", "Podcasts", "Radio"],
    "Work": ["Calendar", "Notes", "Team Chat", "Documents", "Tasks", "Spreadsheets"],
    "Travel": ["Maps", "Weather", "Transit", "Taxi", "Translate", "Flights"],
    "Shopping": ["Shop", "Wallet", "Bank", "Food Delivery", "Groceries", "Parcels"],
    "Tools": ["Clock", "Settings", "Files", "Calculator", "Passwords", "Scanner"],
    "Games": ["Puzzle", "Cards", "Chess", "Word Game", "Racing", "Quiz"],
    "Health": ["Steps", "Recipes", "Workout", "Sleep", "Meditation", "Cycling"],
}

CATEGORIES = {app: category for category, apps in _BY_CATEGORY.items() for app in apps}
APPS = [app for tier in zip(*_BY_CATEGORY.values(), strict=True) for app in tier]
"""By falling popularity: the first app of every category, then the second, and so on."""
