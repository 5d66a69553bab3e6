--- The blocks for a session's messages. Each is made once, and again only when its message or part has changed.
local Block = require("agentls.chat.block")
local Conversation = require("agentls.conversation")
local calls = require("agentls.chat.calls")
local markdown = require("agentls.chat.markdown")
local seams = require("agentls.chat.seams")
local sessions = require("agentls.sessions")
local text = require("agentls.text")

local M = {}

local MAX_THOUGHT_BYTES = 300

--- The blocks that `make` gave for this revision of the item.
local function cached(item, make, ...)
  if item.drawn and item.drawn.state and not markdown.fits(item.drawn.state) then
    item.drawn = nil
  end
  if not item.drawn or item.drawn.revision ~= item.revision then
    local blocks, state = make(item, item.drawn and item.drawn.state, ...)
    item.drawn = { revision = item.revision, blocks = blocks, state = state }
  end
  return item.drawn.blocks
end

local function line(key, content, group, fields)
  return Block.new(key, fields):message(content, group)
end

local function folded(key, title, content, group, language)
  local block = line(key, title, "AgentlsMuted", { fold = "closed", tight = true })
  return block:body(
    text.lines(content),
    { group = group, language = language, more = { name = "text", text = content } }
  )
end

local function retry_line(message)
  local key, retry = message.id .. ":retry", not message.retrying and message.retry or nil
  return retry and line(key, ("↻ Attempt %d, after: %s"):format(retry.attempt, retry.error.message), "AgentlsMuted")
end

local PARTS = {
  text = function(part, state)
    return markdown.blocks(part.id, Conversation.text_of(part), state)
  end,
  reasoning = function(part)
    local content = Conversation.text_of(part)
    if part.open then
      local block = line(part.id, "◆ Thinking", "AgentlsMuted", { fold = "open", tight = true })
      return {
        block:body(
          { text.brief(text.tail(content, MAX_THOUGHT_BYTES), MAX_THOUGHT_BYTES) },
          { group = "AgentlsReasoning" }
        ),
      }
    end
    content = vim.trim(content)
    return {
      content ~= "" and folded(part.id, "◆ Thought · " .. text.brief(content, 80), content, "AgentlsReasoning")
        or nil,
    }
  end,
  tool = function(part, _, workspace)
    return calls.blocks(part, workspace)
  end,
}

local MESSAGES = {
  user = function(message, _, workspace)
    if message.synthetic then
      return { folded(message.id, "⚑ " .. text.brief(message.text, 120), message.text, "AgentlsOutput") }
    end
    local block = Block.new(message.id, { prompt = message })
    for index, content in ipairs(message.text ~= "" and text.lines(message.text) or {}) do
      block:add({ { index == 1 and "❯ " or "  ", "AgentlsUserMark" }, { content } }, nil, "AgentlsUser")
    end
    for _, attached in ipairs(message.attachments or {}) do
      block:add({
        block.lines[1] and { "  + ", "AgentlsMuted" } or { "❯ + ", "AgentlsUserMark" },
        { text.relative(attached.name, workspace), "AgentlsPath" },
      }, attached, "AgentlsUser")
    end
    return { block }
  end,
  assistant = function(message) -- what follows its parts
    local blocks = { retry_line(message) }
    if message.error then
      local stopped = message.error.type == "aborted" and message.finish == "aborted"
      local failure = line(
        message.id,
        (stopped and "■ " or "✗ ") .. message.error.message,
        stopped and "AgentlsMuted" or "AgentlsError"
      )
      table.insert(blocks, failure)
    end
    return blocks
  end,
  compaction = function(message)
    if message.status == "running" then
      return { line(message.id, "● Summarising the history…", "AgentlsRunning") }
    elseif message.error then
      return { line(message.id, "✗ The history was not summarised: " .. message.error.message, "AgentlsError") }
    end
    local why = message.reason == "manual" and "" or " to fit the context"
    local block = folded(message.id, "≡ History summarised" .. why, message.summary, nil, "markdown")
    block.tight = false
    return { block }
  end,
  notice = function(message)
    return { line(message.id, "! " .. message.text, "AgentlsWarning") }
  end,
  artifact = function(artifact)
    local facts = (" · version %d · %sB"):format(artifact.version, text.amount(artifact.size))
    local block = Block.new(artifact.id, { tight = true })
    return { block:add({ { "▣ " .. artifact.name, "AgentlsPath" }, { facts, "AgentlsMuted" } }, artifact) }
  end,
}

local function add_step(blocks, message, workspace)
  local ending = cached(message, MESSAGES.assistant)
  local retried = message.retry and not message.retrying -- then the parts are those of the later attempt
  blocks[#blocks + 1] = retried and ending[1] or nil
  for _, part in ipairs(message.parts) do
    if PARTS[part.type] then
      vim.list_extend(blocks, cached(part, PARTS[part.type], workspace))
    end
    blocks[#blocks + 1] = part.children and part.children[1] and calls.children(part) or nil
  end
  vim.list_extend(blocks, ending, retried and 2 or 1)
end

--- Appends the session's history to `blocks`.
---@param session agentls.Conversation
function M.add(blocks, session)
  local workspace, last_step = sessions.folder(session.info), nil
  if session.earlier then
    table.insert(
      blocks,
      line("earlier", "↑ Earlier messages (<CR>)", "AgentlsMuted", { target = { earlier = true } })
    )
  end
  for _, message in ipairs(seams.joined(session.messages)) do
    if message.type == "assistant" then
      if last_step and (last_step.agent ~= message.agent or last_step.model ~= message.model) then
        table.insert(
          blocks,
          line(message.id .. ":switch", ("→ %s · %s"):format(message.agent, message.model), "AgentlsMuted")
        )
      end
      last_step = message
      add_step(blocks, message, workspace)
    elseif MESSAGES[message.type] then
      vim.list_extend(blocks, cached(message, MESSAGES[message.type], workspace))
    end
  end
  local retry = session.info.retry
  if retry then
    local said = ("↻ %s %s."):format(retry.error.message:gsub("[^.?!]$", "%0."), text.trying_again(retry.time))
    table.insert(blocks, line("retry", said, "AgentlsWarning"))
  end
end

return M
