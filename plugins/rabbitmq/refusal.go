package rabbitmq

import (
	"errors"

	"github.com/millrace/millrace/framework/driver"
)

var errRefused = errors.New("RabbitMQ refused a message; a queue may be full or lack a quorum")

// refusalError has the indexes of a batch's messages that were refused or returned, in
// order. The broker has confirmed the others.
type refusalError struct{ missed []int }

func (refusalError) Error() string { return errRefused.Error() }

// narrow makes a refusal name its messages. They must have been sent one for one.
func narrow(err error, messages []driver.Message) error {
	refusal, ok := errors.AsType[refusalError](err)
	if !ok {
		return err
	}
	unsent := &driver.UnsentError{Err: err}
	for _, i := range refusal.missed {
		unsent.Messages = append(unsent.Messages, messages[i])
	}
	return unsent
}
