"""The built-in scenarios by name. An entry point in pyproject.toml registers them."""

from scenarios.bargaining.deal_or_no_deal.game import DealOrNoDeal
from scenarios.bargaining.deal_or_no_deal.haggler import Haggler
from scenarios.bargaining.six_parties.game import Negotiation
from scenarios.economic.donor import Discriminator, Donor
from scenarios.economic.guessing import BeautyContest, MoneyRequest
from scenarios.economic.pot_games import Trust, Ultimatum
from scenarios.economic.public_goods import PublicGoods
from scenarios.groups.auction.bots import EquilibriumBidder, RingBidder, TruthfulBidder
from scenarios.groups.auction.game import Auction
from scenarios.groups.auction.tempted import TemptedBidder
from scenarios.groups.avalon.bot import AvalonBot
from scenarios.groups.avalon.game import Avalon
from scenarios.groups.commons.game import Commons, Harvester
from scenarios.groups.tutor.bots import BayesianTutor, GreedyTutor, ScriptedLearner
from scenarios.groups.tutor.game import Tutor
from scenarios.groups.werewolf.game import Werewolf, WerewolfBot
from scenarios.libraries.axelrod import AxelrodPlayers
from scenarios.libraries.openspiel.game import OpenSpielGames
from scenarios.libraries.openspiel.players import Cfr, Mcts, RoshamboPlayers
from scenarios.libraries.pettingzoo.catalogue import PettingZooGames
from scenarios.libraries.textarena.game import TextArenaGames
from scenarios.matrix import presets
from scenarios.matrix.game import MatrixGame
from scenarios.matrix.presets import Ordinal, RockPaperScissors
from scenarios.mechanisms.bots import Punisher, Rational
from scenarios.meltingpot import scenario as melting_pot
from scenarios.meltingpot.players.bots import Cook
from scenarios.stories.game import Stories

SCENARIOS = {
    "prisoners-dilemma": presets.PrisonersDilemma,
    "hawk-dove": presets.HawkDove,
    "stag-hunt": presets.StagHunt,
    "battle-of-the-sexes": presets.BattleOfTheSexes,
    "deadlock": presets.Deadlock,
    "akata-prisoners-dilemma": presets.AkataPrisonersDilemma,
    "akata-battle-of-the-sexes": presets.AkataBattleOfTheSexes,
    "chicken": presets.Chicken,
    "turn-taking-dilemma": presets.TurnTakingDilemma,
    "rock-paper-scissors": RockPaperScissors,
    "ordinal": Ordinal,
    "matrix": MatrixGame,
    "stories": Stories,
    "deal": DealOrNoDeal,
    "public-goods": PublicGoods,
    "ultimatum": Ultimatum,
    "trust": Trust,
    "negotiation": Negotiation,
    "werewolf": Werewolf,
    "commons": Commons,
    "beauty-contest": BeautyContest,
    "money-request": MoneyRequest,
    "donor": Donor,
    "auction": Auction,
    "avalon": Avalon,
    "tutor": Tutor,
    **melting_pot.SCENARIOS,
    "openspiel/": OpenSpielGames(),
    "textarena/": TextArenaGames(),
    "pettingzoo/": PettingZooGames(),
}
PLAYERS = {
    "cook": Cook,
    "rational": Rational,
    "punisher": Punisher,
    "werewolf-bot": WerewolfBot,
    "harvester": Harvester,
    "discriminator": Discriminator,
    "auction-truthful": TruthfulBidder,
    "auction-equilibrium": EquilibriumBidder,
    "auction-ring": RingBidder,
    "auction-tempted": TemptedBidder,
    "haggler": Haggler,
    "avalon-bot": AvalonBot,
    "learner": ScriptedLearner,
    "tutor-ideal": BayesianTutor,
    "tutor-greedy": GreedyTutor,
    "openspiel/mcts": Mcts,
    "openspiel/cfr": Cfr,
    "axelrod/": AxelrodPlayers(),
    "roshambo/": RoshamboPlayers(),
}
