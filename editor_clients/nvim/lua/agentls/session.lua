--- One session as this editor knows it: a page of history, kept up to date by the daemon's events.
local daemon = require("agentls.daemon")
local signal = require("agentls.signal")
local text = require("agentls.text")

local PAGE = 200
local LIVE_BYTES = 8000

---@class agentls.Session
---@field id string
---@field info table the protocol's Session
---@field messages table[] the protocol's messages, with notices and artifacts where they came
---@field inbox table[] input that waits
---@field earlier? string the cursor for older messages
---@field seq? integer the last event taken in; nil until the history is loaded
local Session = {}
Session.__index = Session

function Session.new(info)
  return setmetatable({ id = info.id, info = info, messages = {}, inbox = {}, index = {} }, Session)
end

--- Whatever changes a message or a part counts its `revision` up, which is how the chat knows what to draw again.
local function touch(item)
  item.revision = (item.revision or 0) + 1
  return item
end

function Session:_index(message)
  self.index[message.id] = message
  for _, part in ipairs(message.parts or {}) do
    self.index[part.id] = part
  end
end

function Session:_add(message)
  if not self.index[message.id] then
    table.insert(self.messages, message)
    self:_index(message)
  end
  return self.index[message.id]
end

function Session:_update(id, fields)
  local item = self.index[id]
  for key, value in pairs(item and fields or {}) do
    touch(item)[key] = value
  end
  return item
end

function Session:_leave_inbox(id)
  self.inbox = vim.tbl_filter(function(input)
    return input.id ~= id
  end, self.inbox)
end

local function tool_event(status)
  return function(self, data)
    local part = self:_update(data.partId, data)
    if part then
      part.status = status or part.status
      part.live = not status and part.live or nil
    end
  end
end

local function step_over(self, data)
  self:_update(data.messageId, data)
end

local EVENTS = {
  ["session.updated"] = function(self, data)
    self.info = vim.tbl_extend("force", self.info, data)
  end,
  ["session.rewound"] = function(self, data)
    repeat -- a message older than the loaded ones takes them all
      local message = table.remove(self.messages)
    until not message or message.id == data.messageId
  end,
  ["input.admitted"] = function(self, data)
    self:_leave_inbox(data.input.id)
    table.insert(self.inbox, data.input)
  end,
  ["input.withdrawn"] = function(self, data)
    self:_leave_inbox(data.inputId)
  end,
  ["input.promoted"] = function(self, data)
    self:_leave_inbox(data.message.id)
    self:_add(data.message)
  end,
  ["run.started"] = function(self)
    self.info.status = "running"
  end,
  ["run.ended"] = function(self, data)
    self.info.status, self.info.outcome, self.info.error = "idle", data.outcome, data.error
  end,
  ["step.started"] = function(self, data)
    local message = touch(self:_add({ id = data.messageId, type = "assistant" }))
    if self.messages[#self.messages] ~= message then -- a further attempt goes after the compaction that made room
      self.messages = vim.tbl_filter(function(other)
        return other ~= message
      end, self.messages)
      table.insert(self.messages, message)
    end
    message.agent, message.model, message.parts = data.agent, data.model, {}
    message.finish, message.error, message.retrying = nil, nil, nil
  end,
  ["step.ended"] = step_over,
  ["step.failed"] = step_over,
  ["retry.scheduled"] = function(self, data)
    self:_update(data.messageId, { retry = data, retrying = true })
  end,
  ["part.started"] = function(self, data)
    local message = self.index[data.messageId]
    if message then
      data.part.open = true
      table.insert(message.parts, data.part)
      self.index[data.part.id] = data.part
    end
  end,
  ["part.ended"] = function(self, data)
    self:_update(data.part.id, { text = data.part.text, arrived = false, open = false })
  end,
  ["tool.called"] = tool_event("pending"),
  ["tool.started"] = tool_event("running"),
  ["tool.delegated"] = tool_event(),
  ["tool.completed"] = tool_event("completed"),
  ["tool.failed"] = tool_event("failed"),
  ["compaction.started"] = function(self, data)
    self:_leave_inbox(data.message.id)
    self:_add(data.message)
  end,
  ["compaction.ended"] = function(self, data)
    self:_update(data.messageId, { status = "completed", summary = data.summary })
  end,
  ["compaction.failed"] = function(self, data)
    self:_update(data.messageId, { status = "failed", error = data.error })
  end,
  ["todos.updated"] = function(self, data)
    self.info.todos = data.todos
  end,
  ["artifact.saved"] = function(self, data, seq)
    self:_add({ id = "event " .. seq, type = "artifact", artifact = data })
  end,
  ["notice"] = function(self, data, seq)
    self:_add({ id = "event " .. seq, type = "notice", text = data.message })
  end,
}

---@return boolean whether the event was new
function Session:take_event(event)
  if not self.seq or event.seq <= self.seq then
    return false
  end
  self.seq = event.seq
  if EVENTS[event.type] then
    EVENTS[event.type](self, event.data, event.seq)
  end
  return true
end

function Session:take_delta(delta)
  local part = self.index[delta.partId]
  if not part then
    return
  end
  touch(part)
  if delta.kind == "toolOutput" then
    part.live = text.tail((not delta.reset and part.live or "") .. delta.text, LIVE_BYTES)
  elseif delta.kind == "toolInput" then
    local so_far = not delta.reset and part.streamed or { head = "", bytes = 0 }
    local head = #so_far.head < 400 and so_far.head .. delta.text or so_far.head
    part.streamed = { head = head, bytes = so_far.bytes + #delta.text }
  elseif delta.reset then
    part.text, part.arrived, part.open = delta.text, nil, true
  elseif delta.kind == "text" or delta.kind == "reasoning" then
    part.arrived = part.arrived or {} -- joined once a frame, not once a delta
    table.insert(part.arrived, delta.text)
  end
end

--- All of a text or reasoning part so far.
function Session.text_of(part)
  if part.arrived then
    part.text, part.arrived = part.text .. table.concat(part.arrived), nil
  end
  return part.text
end

--- Loads the page before the oldest message held, or at first the newest one.
function Session:load_page()
  local cursor = self.earlier
  local page = daemon.call("session.messages", { sessionId = self.id, order = "desc", limit = PAGE, cursor = cursor })
  for _, message in ipairs(page.items) do
    if not self.index[message.id] then
      table.insert(self.messages, 1, message)
      self:_index(message)
    end
  end
  self.earlier, self.seq = page.nextCursor, self.seq or page.seq
  signal.emit("changed")
end

--- Catches up, the first time and after a lost connection, and goes live.
function Session:follow()
  if not self.seq then
    self:load_page()
    -- Newer than the page, but taking the events in between a second time changes nothing.
    self.inbox = daemon.call("input.list", { sessionId = self.id }).items
  end
  daemon.call("session.subscribe", { sessionId = self.id, afterSeq = self.seq })
  self.info = daemon.call("session.get", { sessionId = self.id })
  signal.emit("changed")
end

function Session:is_busy()
  return self.info.status ~= "idle"
end

--- The prompts that the user sent, oldest first.
function Session:prompts()
  return vim.tbl_filter(function(message)
    return message.type == "user" and not message.synthetic
  end, self.messages)
end

return Session
