"""Layers that run along time. `rnn.py` has the loop, and `cells.py` what happens in one step."""

from kerasish.layers.recurrent.cells import GRUCell, LSTMCell, SimpleRNNCell
from kerasish.layers.recurrent.named import GRU, LSTM, SimpleRNN
from kerasish.layers.recurrent.rnn import RNN, StackedRNNCells

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "SimpleRNN", "SimpleRNNCell", "StackedRNNCells"]
