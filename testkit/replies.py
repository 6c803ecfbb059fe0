"""Keeping what a load's requests got back."""

from ascend_cli.load.observer import Observer


class Replies(Observer):
    def __init__(self):
        self.all = []

    def reply(self, reply):
        self.all.append(reply)
