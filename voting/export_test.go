package voting

// InviteGuestsThrough is InviteGuests with a client whose waits a test can shorten.
var InviteGuestsThrough = inviteGuests
